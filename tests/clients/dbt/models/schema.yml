sources:
  - name: shop
    schema: default
    tables:
      - name: orders
models:
  - name: current_orders
    columns:
      - name: id
        data_tests: [unique, not_null]
      - name: state
        data_tests:
          - relationships:
              arguments: {to: ref('states'), field: state}
  - name: totals
    description: Orders by their state
    columns:
      - name: label
        description: The state's name
        data_tests:
          - accepted_values:
              arguments: {values: [Paid, Open]}
