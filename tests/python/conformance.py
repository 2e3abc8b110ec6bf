"""Runs PyTorch's own distributed_test on 3 ranks, through a box on loopback.

The suite believes that it tests Gloo, and its groups are redirected as by sumbox-run. So it runs
every test that it would run with Gloo. A test that fails is run again on Gloo itself.
"""

import argparse
import importlib
import os
import re
import sys
import unittest
from collections import Counter

import torch.distributed as dist
from torch.testing._internal import common_distributed

import sumbox.torch
from forks import FORK, start_box, use_environment
from sumbox_lab.host import Scope
from sumbox_lab.site import loopback


def load_suite(backend):
    os.environ.update(BACKEND=backend, WORLD_SIZE="3", CUDA_VISIBLE_DEVICES="")
    for feature in ("plugin", "ddp", "subgroup"):
        common_distributed.DistTestCases.backend_feature[feature].add("sumbox")
    common_distributed.skip_if_no_gpu = unittest.skip("needs a GPU")  # before any rank starts
    common_distributed.skip_if_small_worldsize = lambda test: test  # 3 ranks have subgroups too
    tests = importlib.import_module("torch.testing._internal.distributed.distributed_test")

    class Suite(tests.TestDistBackend, tests.DistributedTest._DistTestBase):
        uses_box = True

        def setUp(self):
            super().setUp()
            self._start_processes(FORK.Process)

        @classmethod
        def _run(cls, *arguments, **named):
            if cls.uses_box:
                sumbox.torch.redirect()
            super()._run(*arguments, **named)

        def run_test(self, *arguments):
            assert dist.group.WORLD.info()["boxes"] == self.uses_box
            super().run_test(*arguments)

    return Suite


def outcome(suite, name, uses_box):
    suite.uses_box = uses_box
    result = unittest.TestResult()
    unittest.TestSuite([suite(name)]).run(result)
    for _, trace in result.errors + result.failures:
        print(trace, file=sys.stderr)
    return "skipped" if result.skipped else "passed" if result.wasSuccessful() else "FAILED"


def verdict(suite, name, can_compare):
    found = outcome(suite, name, uses_box=True)
    if found == "FAILED" and can_compare and outcome(suite, name, uses_box=False) == "FAILED":
        return "fails with Gloo too"
    return found


def main(scope):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for names")
    parser.add_argument("--by-name", action="store_true", help='ask for "sumbox", not for "gloo"')
    options = parser.parse_args()

    use_environment(start_box(loopback(scope, 1)).environment("conformance"))
    suite = load_suite("sumbox" if options.by_name else "gloo")
    counts = Counter()
    for name in unittest.defaultTestLoader.getTestCaseNames(suite):
        if re.search(options.pattern, name):
            counts[found := verdict(suite, name, not options.by_name)] += 1
            print(f"{name}: {found}", flush=True)
    print(", ".join(f"{count} {found}" for found, count in counts.most_common()))
    return int(not counts["passed"] or counts["FAILED"] > 0)


if __name__ == "__main__":
    with Scope() as scope:
        status = main(scope)
    sys.exit(status)
