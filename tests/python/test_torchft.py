import signal

from sumbox_lab.replicas import Job, steps_of


def test_the_example_outlives_a_killed_and_a_frozen_replica_and_both_come_back(scope, box):
    job = Job(scope, box)
    job.lose_one(signal.SIGKILL)
    job.lose_one(signal.SIGSTOP)
    job.check_weights()
    first, last = steps_of(job.replicas[0]), steps_of(job.replicas[-1])
    assert [step.number for step in first] == list(range(first[0].number, first[-1].number + 1))
    assert last[0].number > first[0].number  # it was healed, and did not start again
    assert "has the box at" in "".join(replica.log() for replica in job.replicas)
