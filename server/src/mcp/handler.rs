//! Answers the requests of an MCP client.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use crate::tools::{Definition, INSTRUCTIONS, Tools, bounded_message, definitions};

#[derive(Clone)]
pub(crate) struct Handler(pub Tools);

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("lakebed", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |Definition { name, description, arguments, only_reads }| {
            let hints = ToolAnnotations::new()
                .read_only(only_reads)
                .destructive(!only_reads)
                .open_world(self.0.access.allows_external_access);
            Tool::new(name, description, arguments).with_annotations(hints)
        };
        Ok(ListToolsResult::with_all_items(definitions(self.0.access).into_iter().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !self.0.has(&request.name) {
            return Err(ErrorData::invalid_params(format!("there is no tool {}", request.name), None));
        }
        let outcome =
            self.0.run(&request.name, request.arguments.unwrap_or_default(), context.ct.cancelled()).await;
        // The model reads the error of a tool, and can mend its call.
        let result = match outcome {
            Ok(json) => CallToolResult::success(vec![ContentBlock::text(json)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(bounded_message(&error))]),
        };
        Ok(result.into())
    }
}
