{{ config(materialized='table') }}
select label, count(*) as orders, sum(amount) as amount
from {{ ref('current_orders') }} join {{ ref('states') }} using (state)
group by 1
