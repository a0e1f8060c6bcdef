name: shop
profile: lake
models:
  +persist_docs: {relation: true, columns: true}
