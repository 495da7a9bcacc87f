"""What may leave a node, and when.

A job's result leaves once it is released. In a pilot, the hospital sees it and releases it by hand,
unless it has set `release: automatic`. Either way it waits if its notes have since been removed or
changed (`changed_notes.py`). In a simulation, release is automatic. A result holds only:

- From training, two files of weights: the model's input layers and the clinic's own head. With
  them go the rounded number of notes, each epoch's loss, and how often each subnetwork was chosen.
- From evaluation, metrics over a whole dev or test split, its numbers of notes and of scored
  categories, how often each subnetwork was chosen, and a calibration (slope, shift, threshold).
- If the study asks for analyses: rounded counts of the categories that are not rare, mean metrics
  by subnetwork and by group of categories, and the mean effect of masking words in a note.
- Whether any labels were made by a term model from words, software versions, the time taken, the
  number of bytes downloaded, the approver's name, the time of approval, and the node's signatures.
- A seal of all the notes at once (`protocol/jobs/seal.py`), in which no note can be looked up.

Only the following leaves without a release:

- Requests for a certificate, the signing key's fingerprint, and the names of the studies
  accepted and of the files downloaded.
- Heartbeats, with each job's phase, its progress to 5%, how long the node has had it, and a
  random id of the running process.
- For a stuck or declined job, a fixed reason (`StuckReason`, `causes.py`), and no text.
- In a Flower simulation only, a failed job's message, if it is known to quote no note.

These never leave: note text and ids, patient ids, encodings, a rare category's count or metric, the
exact number of training notes, the list of notes that trained a checkpoint, and the leakage audit.
No noise is added, so weights can show that a known note was used, and which categories occur.

`disclosure.py` has the rules on what a message may contain, and `approval.py` on when it is sent.
`protocol/jobs/results.py` declares a result's fields. `leakage.py` measures what weights reveal.
"""
