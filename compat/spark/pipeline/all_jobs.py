"""Runs every job once, on whichever Spark it is given: BOOTSTRAP FOLDER MASTER."""

import json
import sys
from pathlib import Path

from kbroker import pipeline

ROWS = 40_000


def main(bootstrap_servers, folder, master):
    at = {"bootstrap_servers": bootstrap_servers}
    file, archive = Path(folder, "orders.csv"), Path(folder, "archive")
    file.write_text("who,n\n" + "".join(f"k{n % 50},{n}\n" for n in range(ROWS)))
    settings = {
        "spark.executor.memory": "512m",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": 2,
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    with pipeline.spark_session(settings, master=master) as spark:
        pipeline.load(spark, file, "orders", key="who", **at)
        options = {"topics": "orders", "once": True, **at}
        pipeline.archive(spark, archive, decode="json", max_batch_records=ROWS // 4, **options)
        measured = pipeline.stats(spark, Path(folder, "stats"), **options)
        verified = pipeline.verify(spark, archive, **at)
        pipeline.replay(spark, archive, to_topic="copy", **at)
        outcome = {
            "spark": spark.version,
            "sum": spark.read.parquet(str(archive)).selectExpr("sum(data.n)").first()[0],
            "measured": measured.topics["orders"].records,
            "same": verified.same,
            "findings": verified.findings,
            "table": table_sum(spark, str(Path(folder, "table")), at),
        }
    print(json.dumps(outcome))


def table_sum(spark, path, at):
    """Or the reason why there is no table."""
    try:
        pipeline.table(spark, path, topic="orders", once=True, max_batch_records=ROWS // 2, **at)
    except pipeline.PipelineError as error:
        return str(error)
    return spark.read.load(path, format="delta").selectExpr("sum(n)").first()[0]


if __name__ == "__main__":
    main(*sys.argv[1:])
