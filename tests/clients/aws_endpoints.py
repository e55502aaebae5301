"""Prints every host that the AWS CLI's endpoint rules can give under amazonaws.com and api.aws, one a line."""

import json
import re

from awscli.botocore.loaders import Loader

# Any other variable is an id that AWS or the customer chooses.
VALUES = {
    "partitionresult#dnssuffix": ["amazonaws.com"],
    "partitionresult#dualstackdnssuffix": ["api.aws"],
    "bucketpartition#dnssuffix": ["amazonaws.com"],
    "arnpartition#dnssuffix": ["amazonaws.com"],
    "operationtype": ["control", "data"],
}


def expand(template):
    variable = re.search(r"\{([^}]*)\}", template)
    if not variable:
        return [template]
    name = variable[1].lower()
    values = VALUES.get(name, ["us-east-1" if "region" in name else "id1"])
    return [host for value in values for host in expand(template.replace(variable[0], value))]


loader = Loader()
hosts = set()
for service in loader.list_available_services("service-2"):
    rules = json.dumps(loader.load_service_model(service, "endpoint-rule-set-1"))
    operations = loader.load_service_model(service, "service-2")["operations"].values()
    prefixes = {operation.get("endpoint", {}).get("hostPrefix", "") for operation in operations}
    for template in re.findall(r'"url": "https://([^"/]+)', rules):
        for prefix in prefixes:
            hosts.update(expand(prefix + template))
print("\n".join(sorted(host for host in hosts if host.endswith((".amazonaws.com", ".api.aws")))))
