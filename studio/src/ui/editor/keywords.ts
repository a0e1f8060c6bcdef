export const KEYWORDS =
  `add after alert all alter analyze and anti any as asc asof begin between by cascade case cast catalog
  check clone column comment commit connection constraint copy create cross current default delete desc describe distinct
  drop dynamic else end except exclude execute exists explain external fetch filter first following for from full function
  grant group having if ilike in inner insert intersect interval into is join key last lateral left like limit matched
  materialized merge natural not nulls of offset on optimize or order outer over overwrite partition partitioned pipe pivot
  preceding primary qualify range recursive refresh rename replace restore resume returning revoke right role rollback row
  rows schedule schema select semi set show stream summarize suspend sync table tables task temporary then to truncate
  unbounded undrop union unique unnest unpivot update upsert use user using vacuum values version view volume when where
  window with`.split(/\s+/);
