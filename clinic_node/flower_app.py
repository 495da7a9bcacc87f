"""A simulated clinic as a Flower `ClientApp`. It sends each result at once, without approval."""

from collections.abc import Sequence

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp

from clinic_node.jobs.node import Node
from clinic_node.settings import NodeSettings
from protocol.flower import HELLO, OFFER, Hello, JobReply, JobRequest, pack, unpack
from protocol.jobs.offer import JobOffer
from protocol.jobs.status import Progress
from protocol.signing.signatures import Release
from sponge_core.process import collect_garbage_less_often


def client_app(clinics: Sequence[NodeSettings], progress: Progress) -> ClientApp:
    """Return the app of every simulated node. A node's partition id is its index in `clinics`."""
    app = ClientApp()

    @app.query("hello")
    @app.query("offer")
    @app.train()
    @app.evaluate()
    def handle(message: Message, context: Context) -> Message:
        collect_garbage_less_often()
        node = Node(clinics[int(context.node_config["partition-id"])])
        try:
            content = _answer(node, message, progress)
        except Exception as error:
            # Flower would send the exception's text to the coordinator, and log it.
            content = pack(node.failure(error))
        return Message(content, reply_to=message)

    return app


def _answer(node: Node, message: Message, progress: Progress) -> RecordDict:
    if message.metadata.message_type == HELLO:
        return pack(Hello(clinic=node.settings.clinic))
    if message.metadata.message_type == OFFER:
        return pack(node.missing_files(unpack(message.content, JobOffer)[0]))
    request, files = unpack(message.content, JobRequest)

    def job_progress(task: str, done: int, total: int) -> None:
        progress(f"{request.offer.title}: {task}", done, total)

    result, new_files = node.run_job(request.offer, files, request.chain, job_progress)
    if request.receipt:
        receipt = request.receipt.dated(request.receipt_time)
        node.state.receipts.append(receipt, node.settings.authority)
    release = Release.of_result(result, node.state.signer())
    return pack(JobReply(result=result, release=release), new_files)
