"""The least that any client must do: one list, and a bare dry-run for each Deployment.

Given webhooks, as URLs or as paths of the API server's proxy, it also sends the template to each of
them once. It applies no patch.
"""

import http.client
import json
import ssl
import sys
import threading
from urllib.parse import urlsplit


def main(kubeconfig: str, ca_file: str, thread_count: str, *webhook_urls: str) -> None:
    with open(kubeconfig) as file:
        config = json.load(file)
    address = urlsplit(config["clusters"][0]["cluster"]["server"]).netloc
    token = config["users"][0]["user"]["token"]
    plain = {"Content-Type": "application/json"}
    headers = {"Authorization": f"Bearer {token}", **plain}
    context = ssl.create_default_context(cafile=ca_file)
    webhooks = [urlsplit(url) for url in webhook_urls]
    statuses = []

    def post(connection: http.client.HTTPSConnection, path: str, body: dict, headers: dict) -> int:
        connection.request("POST", path, json.dumps(body).encode(), headers)
        reply = connection.getresponse()
        json.load(reply)
        return reply.status

    def dry_run(deployments: list) -> None:
        hosts = {address, *(webhook.netloc or address for webhook in webhooks)}
        connections = {host: http.client.HTTPSConnection(host, context=context) for host in hosts}
        for deployment in deployments:
            pod = deployment["spec"]["template"]
            pod["metadata"]["generateName"] = "floor-"
            path = f"/api/v1/namespaces/{deployment['metadata']['namespace']}/pods?dryRun=All"
            statuses.append(post(connections[address], path, pod, headers))
            for webhook in webhooks:
                review = {"request": {"uid": "floor", "dryRun": True, "object": pod}}
                host, sent_with = (webhook.netloc, plain) if webhook.netloc else (address, headers)
                statuses.append(post(connections[host], webhook.path, review, sent_with))

    connection = http.client.HTTPSConnection(address, context=context)
    connection.request("GET", "/apis/apps/v1/deployments", headers=headers)
    items = json.load(connection.getresponse())["items"]
    count = int(thread_count)
    threads = [threading.Thread(target=dry_run, args=(items[n::count],)) for n in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(statuses) == [200] * len(items) * len(webhooks) + [201] * len(items)


if __name__ == "__main__":
    main(*sys.argv[1:])
