"""Our parsers read seeded random strings as the real server's do."""

# ruff: noqa: E501

import random

import pytest

from kubectl_secaudit.apiserver.cel.errors import CelError
from kubectl_secaudit.apiserver.cel.expressions import evaluate
from tests.apiserver.cel import server
from tests.sandbox.cluster import manifest

FORMATS = "dns1123Label dns1123SubdomainPrefix dns1035LabelPrefix qualifiedName labelValue byte"

# For each parser: what to ask about the string `s`, and the choices for each part of `s`.
PARSERS = {
    "quantity": (
        """!isQuantity(s) ? 'no' : [quantity(s)].map(q, [
            string(q.isInteger() ? q.asInteger() : -1), string(q.compareTo(quantity('1Ki'))),
            string(q.asApproximateFloat()), string(q.add(quantity('1k')).isInteger())])[0].join(' ')""",
        ["||-|+", "|0|1|007|1024|123456789|99999999999999999", "||.|.5|.001|.0000000001",
         "||m|n|k|K|G|E|Ki|Gi|Ti|e2|E-2|e+1|i"],
    ),
    "url": (
        """!isURL(s) ? 'no' : [url(s)].map(u, [u.getScheme(), u.getHost(), u.getHostname(),
            u.getPort(), u.getEscapedPath(), u.getQuery()[?'a'].orValue([]).join(',')])[0].join(' ')""",
        ["http://|http://|A+b://|x:|//|///|/||1a://", "|||u@|u:p@|a@b@|%@| @", "h|H.é|[::1]||a b|a_b|<",
         "||:|:80|:x", "|/|/a b|/%41|/%4|/é%2F|/[a]|//a", "||?|?a=1&a=%20+|?a;|?a=%z", "|||#|#f?a=1|#%"],
    ),
    "address": (
        """isIP(s) ? string(ip(s)) + string(ip(s).isGlobalUnicast()) + string(ip.isCanonical(s))
            : isCIDR(s) ? string(cidr(s).masked()) + string(cidr(s).containsIP('10.0.0.1')) : 'no'""",
        ["10.0.|0.0.|224.0.|01.0.|::|FE80::|1:0:0:2:0:0:|::ffff:|::ffff:1.2.", "0.1|0.0|0.256|1|0:1|a:00b|",
         "|||/0|/8|/32|/33|/128|/|/+8|%a"],
    ),
    "semver": (
        """string(isSemver(s)) + (!isSemver(s, true) ? '' : string(semver(s, true).patch())
            + string(semver(s, true).compareTo(semver('1.0.0-b.2'))))""",
        ["|||v", "1|1|0|01|", "|.0|.0|.00|.|.x", "|.0|.0|.02|.", "||-b|-b.10|-b.2|-1|-01|-|-b..", "||+a.0|+"],
    ),
    "format": (
        f"{FORMATS.split()}.map(f, string(format.named(f).value().validate(s).hasValue())).join()",
        ["|a|1|A|-|" + "a" * 61, "|b|b|-|.|_|/|+", "|c|C|=|.", "|d|-|=|é"],
    ),
}  # fmt: skip


@pytest.mark.parametrize("parser", PARSERS)
def test_the_server_reads_them_the_same(cluster, namespace, parser):
    question, parts = PARSERS[parser]
    expression = f"[string(object.data.s)].map(s, {question})[0]"
    policy = server.validating_policy(
        namespace,
        matchConstraints={"resourceRules": [{**server.POD_RULE, "resources": ["configmaps"]}]},
        validations=[
            {
                "expression": "false",
                "messageExpression": f"'<' + {expression} + '>'",
                "message": "error",
            }
        ],
    )

    def theirs(obj):
        return (
            server.dry_run(cluster, obj, namespace)
            .json.get("message", "")
            .partition("request: ")[2]
        )

    def ours(obj):
        try:
            return f"<{evaluate(expression, {'object': obj})}>"
        except CelError:
            return "error"

    rng = random.Random(parser)
    texts = {"".join(rng.choice(part.split("|")) for part in parts) for _ in range(200)}
    objects = [manifest("v1", "ConfigMap", "a", data={"s": text}) for text in sorted(texts)]
    binding = server.binding_for(policy, namespace, validationActions=["Deny"])
    with server.installed(cluster, [policy, binding]):
        cluster.wait_for(lambda: theirs(objects[0]), "the policy")
        answers = [(obj["data"]["s"], theirs(obj), ours(obj)) for obj in objects]
    assert [row for row in answers if row[1] != row[2]] == []
    assert len({answer for _, answer, _ in answers}) > 5
