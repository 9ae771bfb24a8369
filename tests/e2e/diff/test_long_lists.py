"""A webhook that works on a list of hundreds of items."""

from collections import Counter

import pytest

from tests.builders import deployment
from tests.e2e.mutators import innocent
from tests.e2e.results import only_workload, rows

ENV = "spec.containers[app].env"


def unsorted_variables(count=800):
    return [{"name": f"V{number * 337 % count:03}", "value": "x"} for number in range(count)]


def variables_of(pod):
    return pod["spec"]["containers"][0]["env"]


def sort_variables(pod, _request):
    variables_of(pod).sort(key=lambda variable: variable["name"])


def test_sorted_variables_are_one_row(webhooks, diff):
    webhooks.mutating("sorter", sort_variables)
    webhooks.mutating("agent", lambda pod, _: variables_of(pod).insert(9, {"name": "AGENT"}))
    result = diff(deployment(app={"env": unsorted_variables()}), "--replay=all")
    assert rows(only_workload(result)) == [
        ("low", "moved", ENV, "sorter.example.com"),
        ("low", "added", f"{ENV}[AGENT]", "agent.example.com"),
    ]
    assert result.code == 0


def test_a_reference_that_the_sorting_breaks_is_found(webhooks, diff):
    webhooks.mutating("sorter", sort_variables)
    env = [*unsorted_variables(), {"name": "URL", "value": "http://$(V412)"}]
    found = only_workload(diff(deployment(app={"env": env})))
    assert rows(found) == [("medium", "moved", ENV, "sorter.example.com")]
    assert "URL refers to $(V412)" in found["changes"][0]["message"]


def test_an_order_that_two_webhooks_made_is_blamed_on_neither(webhooks, diff):
    def first_goes_last(pod, _request):
        variables_of(pod).append(variables_of(pod).pop(0))

    webhooks.mutating("sorter", sort_variables)
    webhooks.mutating("mover", first_goes_last)
    found = only_workload(diff(deployment(app={"env": unsorted_variables(40)}), "--replay=all"))
    (change,) = found["changes"]
    assert change["source"]["name"] is None
    assert change["source"]["candidates"] == ["mover.example.com", "sorter.example.com"]


@pytest.mark.slow
def test_each_of_many_added_items_has_its_source(webhooks, diff):
    def add_many(pod, _request):
        app = pod["spec"]["containers"][0]
        app["env"] += unsorted_variables()
        app["args"] += [f"--option-{number}" for number in range(800)]
        app["volumeMounts"] += [{"name": "data", "mountPath": f"/{n}"} for n in range(800)]

    webhooks.mutating("innocent", innocent)
    webhooks.mutating("agent", add_many)
    app = {"args": ["run"], "env": [{"name": "URL", "value": "http://$(V412)"}]}
    found = only_workload(diff(deployment(app=app, volumes=[{"name": "data"}]), "--replay=all"))
    assert Counter((severity, op, by) for severity, op, _, by in rows(found)) == {
        ("medium", "added", "agent.example.com"): 1,
        ("low", "added", "agent.example.com"): 2399,
    }
