//! The schemas, tables and columns of one catalog that a principal sees, wherever their rows are.

use lakebed_format::{Field, Result};
use lakebed_txlog::Object;

use crate::catalog::Catalog;
use crate::gate::Need;

/// Gives the columns of an object of a catalog, each with the name of its type.
pub type ColumnsOf<'a> = dyn Fn(&Catalog, &Object) -> Result<Vec<(Field, String)>> + 'a;

/// The name of a schema, and its object unless it is in an external catalog.
pub(crate) type NamedSchema<'a> = (String, Option<&'a Object>);

/// A table or a view.
#[derive(Clone)]
pub(crate) struct Member<'a> {
    pub schema: String,
    pub name: String,
    /// It has none if it is in an external catalog or from a share.
    pub object: Option<&'a Object>,
    pub noun: &'static str,
}

impl Catalog {
    pub(crate) fn schemas_of(&self, catalog: &Object) -> Result<Vec<NamedSchema<'_>>> {
        let own = self.children(Some(catalog.id)).map(|schema| (schema.name.clone(), Some(&**schema)));
        let foreign = self.external(&catalog.name).map(|external| external.databases()).transpose()?;
        Ok(own.chain(foreign.into_iter().flatten().map(|name| (name, None))).collect())
    }

    pub(crate) fn members_of(
        &self,
        catalog: &Object,
        schemas: &[NamedSchema<'_>],
    ) -> Result<Vec<Member<'_>>> {
        let (external, mut members) = (self.external(&catalog.name), Vec::new());
        for (schema, object) in schemas {
            let own = object
                .iter()
                .flat_map(|schema| self.children(Some(schema.id)))
                .filter(|object| object.kind.is_table_or_view())
                .map(|object| (object.name.clone(), Some(&**object), object.kind.noun()));
            let foreign = external.as_ref().map(|external| external.tables(schema)).transpose()?;
            // A share that was taken away has no tables, and must not hide the others.
            let shared = self.shared_schema(&[catalog.name.clone(), schema.clone()])?;
            let lent =
                shared.and_then(|shared| shared.tables().ok()).into_iter().flat_map(|(_, tables)| tables);
            members.extend(
                own.chain(foreign.into_iter().flatten().map(|name| (name, None, "table")))
                    .chain(lent.map(|table| (table.name.clone(), None, table.kind.noun())))
                    .map(|(name, object, noun)| Member { schema: schema.clone(), name, object, noun }),
            );
        }
        Ok(members)
    }

    /// A view that no longer binds has no columns, and must not hide the others'. Nor must a damaged table.
    pub(crate) fn columns_of(
        &self,
        catalog: &Object,
        member: &Member<'_>,
        typed: &ColumnsOf<'_>,
    ) -> Vec<(Field, String)> {
        let shared = || {
            let schema = self.shared_schema(&[catalog.name.clone(), member.schema.clone()]).ok()??;
            let (provider, table) = schema.table(&member.name, Need::Sight).ok()?;
            typed(&provider, &table).ok()
        };
        let columns = match (member.object, self.external(&catalog.name)) {
            (Some(object), _) => typed(self, object).ok(),
            (None, Some(external)) => external
                .table(&member.schema, &member.name, Need::Sight)
                .ok()
                .map(|table| table.typed_columns()),
            (None, None) => shared(),
        };
        columns.unwrap_or_default()
    }
}
