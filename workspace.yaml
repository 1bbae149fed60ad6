load_from:
  - python_module:
      module_name: release_audit.definitions
      attribute: defs
      location_name: release_audit
