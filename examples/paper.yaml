# The SPONGE paper's study, for a GPU and its corpora. docs/reference/paper.md says how to prepare
# them, and which of the report's tables is which of the paper's. Try `--dry-run` first.
name: paper
model: {profile: paper}
schedule: {kind: all_orders, first: mimic}
judging: off
analyses: mimic/semclinbr/codiesp
compare:
  - local
  - s-proto
  - fine-tuning
  - adapter
  - {name: "sponge(1,1)", model: {adapters: 1, projections: 1}}
  - {name: "sponge(1,6)", model: {adapters: 1, projections: 6}}
  - {name: "sponge(6,1)", model: {adapters: 6, projections: 1}}
  - {name: "sponge(1,1)-x", model: {adapters: 1, projections: 1, exploration: 0}, order: mimic}
  - {name: "sponge-x", model: {exploration: 0}, order: mimic}
clinics:
  mimic: {data: corpora/mimic.jsonl, language: en}
  semclinbr: {data: corpora/semclinbr.jsonl, language: pt}
  codiesp: {data: corpora/codiesp.jsonl, language: es}
  ahepa: {data: corpora/ahepa.jsonl, language: el}
  stockholm: {data: corpora/stockholm.jsonl, language: sv}
  distemist-es: {data: corpora/distemist-es.jsonl, language: es, role: evaluate}
  distemist-fr: {data: corpora/distemist-fr.jsonl, language: fr, role: evaluate}
  distemist-en: {data: corpora/distemist-en.jsonl, language: en, role: evaluate}
  distemist-ca: {data: corpora/distemist-ca.jsonl, language: ca, role: evaluate}
  distemist-pt: {data: corpora/distemist-pt.jsonl, language: pt, role: evaluate}
  distemist-it: {data: corpora/distemist-it.jsonl, language: it, role: evaluate}
  distemist-ro: {data: corpora/distemist-ro.jsonl, language: ro, role: evaluate}
