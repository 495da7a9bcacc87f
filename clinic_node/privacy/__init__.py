"""What may leave a node, and when.

A job's result leaves once it is released. In a pilot, the hospital releases it by hand unless it
has set `release: automatic`; in a simulation, release is automatic. A result holds only:

- From training, two files of weights: the input subnetworks and the clinic's own head. With them
  go the rounded number of notes, each epoch's loss, and the subnetworks' shares of the notes.
- From evaluation, metrics over a whole dev or test split, with the split's numbers of notes and
  of scored categories, the subnetworks' shares, and a calibration of three numbers.
- If the study asks for analyses, rounded counts of the categories that are not rare, and means
  over subnetworks, over groups of categories, and over masked notes.
- Whether labels come from a term model, software versions, the time taken, the bytes pulled,
  the approver's name, the time of approval, and the node's signatures.

`protocol/jobs/results.py` declares every field. Only the following leaves without a release:

- Requests for a certificate, the signing key's fingerprint, and the names of the studies
  accepted and of the files pulled.
- Heartbeats, with each job's phase, its progress to 5%, and how long the node has held it.
- For a stuck or declined job, one of six fixed reasons (`StuckReason`), and no text.
- In a Flower simulation only, a failed job's message, if it is known to quote no note.

These never leave: note text, note and patient ids, encodings, the metric of any one category, the
count of a rare category, the exact number of training notes, which notes trained a checkpoint,
and the leakage audit. No noise is added, so the weights can still show that a known note was used.

`disclosure.py` has the rules on what a message may contain. `approval.py` has the rules on which
jobs are taken and when a result is sent, and the log of what left. `leakage.py` measures what the
weights give away.
"""
