"""sum_once.py VALUE [OPTION=TEXT...]: joins as its environment says, and prints the sum."""

import sys
from array import array

from sumbox_lab.library import Group

options = dict(word.split("=") for word in sys.argv[2:])
group = Group(timeout_ms=30_000, local_first=1, **options)
tensor = array("f", [float(sys.argv[1])])
where = tensor.buffer_info()[0]
group.wait(group.post(input=where, output=where, count=1))
group.close()
sys.stdout.write(f"{tensor[0]:g}\n")
