import subprocess
import sys
from functools import partial

from kbroker.files.csv_files import check_files
from kbroker.files.encoding import gather_evidence
from kbroker.files.options import CsvOptions
from kbroker.files.survey import survey_file
from kbroker.pipeline.spark_files import shipped
from tests.files.reading import InMemory

EXECUTOR = """
import pickle, sys
sys.modules.update(kbroker=None, chardet=None, clevercsv=None)
print(pickle.load(sys.stdin.buffer)([b"a,b\\n1,x\\n"]))
"""


def test_executors_need_neither_kbroker_nor_the_detectors():
    read = check_files(InMemory(["a,b\n1,x\n"], 100), CsvOptions(), print).readers["1.csv"]
    survey = partial(survey_file, *read.args[:2])
    code = shipped(lambda data: (gather_evidence(data)["line"], survey(data)["rows"], *read(data)))
    output = subprocess.check_output([sys.executable, "-c", EXECUTOR], input=code)
    assert output == b"""(0, 1, [(2, None, '{"a":1,"b":"x"}')])\n"""
