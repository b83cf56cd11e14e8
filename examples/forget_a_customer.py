"""Train a model, forget one customer, and check the result. The data is made up."""

import csv
import random
from pathlib import Path
from tempfile import TemporaryDirectory

from apple_clients import ApiError, Client


def write_customers(path: Path) -> None:
    chance = random.Random(0)
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["customer", "months", "plan", "left"])
        for number in range(400):
            months, plan = chance.randrange(1, 60), chance.choice(["basic", "plus"])
            rows.writerow([f"c{number:03}", months, plan, "yes" if months < 15 else "no"])


# With a server, use Client("http://127.0.0.1:8000", token) instead.
with TemporaryDirectory() as scratch, Client(home=Path(scratch, "registry")) as client:
    customers = Path(scratch, "customers.csv")
    write_customers(customers)
    client.add("customers", customers, target="left", subject_column="customer")
    client.train("churn", shards=4, slices=3)
    client.alias("churn", "production")

    erasure = client.forget("customers", subjects=["c007"])
    print(f"Retrained {erasure.stages_trained} of {erasure.stages_total} stages.")

    answer = client.predict("churn@production", {"months": 3, "plan": "basic"})
    print(f"Version {answer.version} predicts: {answer.predictions[0].class_}")
    print(f"Verified: {client.verify('churn@production').verified}")
    try:
        client.weights("churn:1")
    except ApiError as error:
        print(f"Version 1 answers {error.status}: {error}")
