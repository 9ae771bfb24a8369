// An ordinary Pulumi policy pack. Nothing in it knows of secaudit.
const { PolicyPack } = require("@pulumi/policy");

new PolicyPack("acme-kubernetes", {
  enforcementLevel: "mandatory",
  policies: [
    {
      name: "allowed-registries",
      description: "Every image must come from a listed registry.",
      configSchema: {
        properties: {
          registries: { type: "array", items: { type: "string" }, default: ["registry.example.com"] },
        },
      },
      validateResource: (args, reportViolation) => {
        if (args.type !== "kubernetes:core/v1:Pod") {
          args.notApplicable("only pods have images");
        }
        const { registries } = args.getConfig();
        const { initContainers = [], containers } = args.props.spec;
        for (const { image } of [...initContainers, ...containers]) {
          if (!registries.some((registry) => image.startsWith(`${registry}/`))) {
            reportViolation(`${image} is not from an allowed registry`);
          }
        }
      },
    },
    {
      name: "network-policy-present",
      description: "Deployments should ship with a NetworkPolicy.",
      enforcementLevel: "advisory",
      validateStack: (args, reportViolation) => {
        if (args.resources.some(({ type }) => type.endsWith(":NetworkPolicy"))) {
          return;
        }
        for (const { type, urn } of args.resources) {
          if (type === "kubernetes:apps/v1:Deployment") {
            reportViolation("no NetworkPolicy comes with this Deployment", urn);
          }
        }
      },
    },
  ],
});
