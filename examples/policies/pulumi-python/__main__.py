"""An ordinary Pulumi policy pack. Nothing in it knows of secaudit."""

from pulumi_policy import (
    EnforcementLevel,
    PolicyConfigSchema,
    PolicyPack,
    ResourceValidationPolicy,
    StackValidationPolicy,
)

DEPLOYMENT = "kubernetes:apps/v1:Deployment"


def allowed_registries(args, report_violation):
    if args.resource_type != "kubernetes:core/v1:Pod":
        args.not_applicable("only pods have images")
    prefixes = tuple(f"{registry}/" for registry in args.get_config()["registries"])
    spec = args.props["spec"]
    for container in [*spec.get("initContainers", []), *spec["containers"]]:
        if not container["image"].startswith(prefixes):
            report_violation(f"{container['image']} is not from an allowed registry")


def network_policy_present(args, report_violation):
    if not any(each.resource_type.endswith(":NetworkPolicy") for each in args.resources):
        for resource in args.resources:
            if resource.resource_type == DEPLOYMENT:
                report_violation("no NetworkPolicy comes with this Deployment", resource.urn)


PolicyPack(
    name="acme-kubernetes",
    enforcement_level=EnforcementLevel.MANDATORY,
    policies=[
        ResourceValidationPolicy(
            name="allowed-registries",
            description="Every image must come from a listed registry.",
            validate=allowed_registries,
            config_schema=PolicyConfigSchema(
                properties={
                    "registries": {
                        "type": "array",
                        "items": {"type": "string"},
                        "default": ["registry.example.com"],
                    }
                }
            ),
        ),
        StackValidationPolicy(
            name="network-policy-present",
            description="Deployments should ship with a NetworkPolicy.",
            enforcement_level=EnforcementLevel.ADVISORY,
            validate=network_policy_present,
        ),
    ],
)
