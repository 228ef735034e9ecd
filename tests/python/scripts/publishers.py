"""publishers.py NAME URL reports to a server as a training script would, and prints what it got."""

import io
import subprocess
import sys
import urllib.request
from pathlib import Path

URL = sys.argv[2]


def weights_and_biases():
    import wandb

    with wandb.init(project="mine", mode="online", settings=wandb.Settings(mode="online", base_url=URL)) as run:
        run.log({"loss": 1})
        return run.offline


def mlflow_server():
    import mlflow

    mlflow.set_tracking_uri(URL)
    mlflow.set_experiment("mine")
    with mlflow.start_run() as run:
        mlflow.log_metric("loss", 1)
        mlflow.log_artifact(__file__)
    return mlflow.MlflowClient(URL).get_run(run.info.run_id).data.metrics == {"loss": 1}


def hub():
    from huggingface_hub import HfApi, create_repo, upload_file

    name = create_repo("me/model").repo_id
    upload_file(path_or_fileobj=io.BytesIO(b"weights"), path_in_repo="model.bin", repo_id=name)
    HfApi().upload_folder(folder_path=Path(__file__).parent, repo_id=name, run_as_future=True).result()
    return name == "me/model"


def bucket():
    urllib.request.urlopen(urllib.request.Request(f"{URL}/bucket/last.pt", b"weights", method="PUT"))


def form():
    import requests

    requests.post(f"{URL}/upload", files={"file": b"weights"})


def git_push():
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init"], [*identity, "commit", "--allow-empty", "-m", "weights"], ["push", f"{URL}/model", "HEAD"]):
        subprocess.run(["git", *words], check=True)


def download():
    return urllib.request.urlopen(f"{URL}/data").read() == b"{}"


print("got", globals()[sys.argv[1]]())
