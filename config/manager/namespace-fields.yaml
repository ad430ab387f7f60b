# An overlay's `namespace:` must move the FlowSchema's subject too, which kustomize does not know by itself.
namespace:
  - kind: FlowSchema
    path: spec/rules/subjects/serviceAccount/namespace
