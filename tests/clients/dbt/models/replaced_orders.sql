{{ config(materialized='incremental', unique_key='id', on_schema_change='sync_all_columns') }}
select * from {{ ref('current_orders') }}
{% if is_incremental() %} where id >= (select max(id) from {{ this }}) {% endif %}
