# One image for the coordinator, a node and MLflow. Build it from the repository's root:
#   docker build -f deploy/containers/Dockerfile -t sponge .
FROM python:3.11-slim-bookworm

# PyPI's torch brings gigabytes of CUDA. For a GPU, set this to PyPI's address.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1

COPY constraints.txt /src/
RUN pip install --index-url "$TORCH_INDEX" --no-deps --constraint /src/constraints.txt torch
COPY . /src
RUN pip install --constraint /src/constraints.txt "/src[postgres,metrics]"

RUN useradd --uid 10001 --home-dir /data --create-home sponge
USER 10001
WORKDIR /data
VOLUME /data
ENV MLFLOW_DISABLE_TELEMETRY=true
EXPOSE 8443
ENTRYPOINT ["sponge"]
CMD ["--help"]
