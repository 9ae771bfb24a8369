"""The least that any client must do: one list, and a bare dry-run for each Deployment."""

import http.client
import json
import ssl
import sys
import threading
from urllib.parse import urlsplit

THREADS = 8


def main(kubeconfig: str, ca_file: str) -> None:
    with open(kubeconfig) as file:
        config = json.load(file)
    address = urlsplit(config["clusters"][0]["cluster"]["server"]).netloc
    token = config["users"][0]["user"]["token"]
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    context = ssl.create_default_context(cafile=ca_file)
    statuses = []

    def dry_run(deployments: list) -> None:
        connection = http.client.HTTPSConnection(address, context=context)
        for deployment in deployments:
            pod = deployment["spec"]["template"]
            pod["metadata"]["generateName"] = "floor-"
            path = f"/api/v1/namespaces/{deployment['metadata']['namespace']}/pods?dryRun=All"
            connection.request("POST", path, json.dumps(pod).encode(), headers)
            reply = connection.getresponse()
            json.load(reply)
            statuses.append(reply.status)

    connection = http.client.HTTPSConnection(address, context=context)
    connection.request("GET", "/apis/apps/v1/deployments", headers=headers)
    items = json.load(connection.getresponse())["items"]
    threads = [threading.Thread(target=dry_run, args=(items[n::THREADS],)) for n in range(THREADS)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert statuses == [201] * len(items)


if __name__ == "__main__":
    main(*sys.argv[1:])
