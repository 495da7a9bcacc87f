# A study with the commonest keys. `sponge data synth --out examples/clinics` writes its notes.
name: ring-with-a-zero-shot-site
synthetic: true
seed: 1
model:
  epochs: 3
  pretraining: {pretrain_steps: 150}
labels: [CIR007, CIR017, CIR019, END001, END002, GEN003, GEN004, RSP002, RSP008, RSP009]
genesis:
  ontologies: [icd10cm]
schedule: {kind: ring, laps: 2, order: [south, north, east]}
compare: [local]
clinics:
  north: {data: clinics/north-en.jsonl}
  south: {data: clinics/south-es.jsonl}
  east: {data: clinics/east-de.jsonl}
  west: {data: clinics/west-ru.jsonl, role: evaluate}
