"""The public verbs: read inputs, run a job, publish its result and report."""
