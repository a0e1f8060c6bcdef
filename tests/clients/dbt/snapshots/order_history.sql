{% snapshot order_history %}
{{ config(target_schema='analytics', unique_key='id', strategy='check', check_cols=['state']) }}
select * from {{ source('shop', 'orders') }}
{% endsnapshot %}
