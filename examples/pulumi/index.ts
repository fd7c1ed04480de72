import { readFileSync } from "fs";
import { local } from "@pulumi/command";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";

const config = new pulumi.Config();
const image = config.require("image");
const domain = config.require("domain");
const name = `worker-${pulumi.getStack()}`;
const template = readFileSync("user-data.yaml", "utf8");

const join = new local.Command("join-token", {
    create: 'landfall-controller token create --node "$NODE"',
    delete: 'landfall-controller forget --if-exists "$NODE"',
    environment: { NODE: name },
    triggers: [image, domain, template],
    logging: local.Logging.Stderr,
}, {
    additionalSecretOutputs: ["stdout"],
    // Otherwise forgetting the old node would revoke the new token.
    deleteBeforeReplace: true,
});

const droplet = new digitalocean.Droplet("worker", {
    name,
    image,
    region: "ams3",
    size: "s-1vcpu-1gb",
    userData: join.stdout.apply(token => template.replace("${domain}", domain).replace("${token}", token.trim())),
});

new local.Command("ready", {
    create: 'landfall-controller wait "$NODE" --timeout 15m',
    environment: { NODE: name },
    triggers: [droplet.id],
});

export const address = droplet.ipv4Address;
