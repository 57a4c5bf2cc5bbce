"""The names and defaults of Placement 16's policy rules, and the rule of each route."""

_PROVIDER = "/resource_providers/{uuid}"
_ROUTES_BY_RULE = {
    "resource_providers:list": ["GET /resource_providers"],
    "resource_providers:create": ["POST /resource_providers"],
    "resource_providers:show": [f"GET {_PROVIDER}"],
    "resource_providers:update": [f"PUT {_PROVIDER}"],
    "resource_providers:delete": [f"DELETE {_PROVIDER}"],
    "resource_providers:inventories:list": [f"GET {_PROVIDER}/inventories"],
    "resource_providers:inventories:create": [f"POST {_PROVIDER}/inventories"],
    "resource_providers:inventories:show": [f"GET {_PROVIDER}/inventories/{{name}}"],
    "resource_providers:inventories:update": [
        f"PUT {_PROVIDER}/inventories",
        f"PUT {_PROVIDER}/inventories/{{name}}",
    ],
    "resource_providers:inventories:delete": [
        f"DELETE {_PROVIDER}/inventories",
        f"DELETE {_PROVIDER}/inventories/{{name}}",
    ],
    "resource_providers:aggregates:list": [f"GET {_PROVIDER}/aggregates"],
    "resource_providers:aggregates:update": [f"PUT {_PROVIDER}/aggregates"],
    "resource_providers:traits:list": [f"GET {_PROVIDER}/traits"],
    "resource_providers:traits:update": [f"PUT {_PROVIDER}/traits"],
    "resource_providers:traits:delete": [f"DELETE {_PROVIDER}/traits"],
    "resource_providers:allocations:list": [f"GET {_PROVIDER}/allocations"],
    "resource_providers:usages": [f"GET {_PROVIDER}/usages"],
    "resource_classes:list": ["GET /resource_classes"],
    "resource_classes:create": ["POST /resource_classes"],
    "resource_classes:show": ["GET /resource_classes/{name}"],
    "resource_classes:update": ["PUT /resource_classes/{name}"],
    "resource_classes:delete": ["DELETE /resource_classes/{name}"],
    "traits:list": ["GET /traits"],
    "traits:show": ["GET /traits/{name}"],
    "traits:update": ["PUT /traits/{name}"],
    "traits:delete": ["DELETE /traits/{name}"],
    "allocations:manage": ["POST /allocations"],
    "allocations:list": ["GET /allocations/{consumer_uuid}"],
    "allocations:update": ["PUT /allocations/{consumer_uuid}"],
    "allocations:delete": ["DELETE /allocations/{consumer_uuid}"],
    "allocation_candidates:list": ["GET /allocation_candidates"],
    "usages": ["GET /usages"],
    "reshaper:reshape": ["POST /reshaper"],
}

RULE_OF_ROUTE = {
    line: f"placement:{rule}" for rule, lines in _ROUTES_BY_RULE.items() for line in lines
}
PROJECT_USAGES = "placement:usages"
DEFAULTS = dict.fromkeys(RULE_OF_ROUTE.values(), "rule:admin_or_service_api") | {
    PROJECT_USAGES: "rule:admin_or_project_reader_or_service_api",
    "placement:reshaper:reshape": "rule:service_api",
    "admin_api": "role:admin",
    "service_api": "role:service",
    "admin_or_service_api": "role:admin or role:service",
    "project_reader_api": "role:reader and project_id:%(project_id)s",
    "admin_or_project_reader_or_service_api": (
        "role:admin or rule:project_reader_api or role:service"
    ),
}
# Without enforce_new_defaults, each rule also admits an admin.
OLD_DEFAULTS = DEFAULTS | {
    name: f"({DEFAULTS[name]}) or role:admin" for name in ("service_api", "project_reader_api")
}
