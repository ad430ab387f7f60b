# An overlay's `namespace:` must move the reference to the ConfigMap too, which kustomize does not know by itself.
namespace:
  - kind: MutatingAdmissionPolicyBinding
    path: spec/paramRef/namespace
