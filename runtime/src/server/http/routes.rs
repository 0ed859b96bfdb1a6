//! Routes together with their OpenAPI description.
//!
//! A handler is served at the method and path of its `#[utoipa::path]`, and in no other way, so
//! there is no route without a description. What holds for all of them is added here: the key, the
//! common errors, and the path parameters that are names.

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, on};
use moorline_core::api::{Failure, schema};
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, Info, OpenApi, Ref, RefOr, Required, ResponseBuilder, Schema};
use utoipa::{OpenApi as _, ToSchema};

use super::Api;

const KEY_SCHEME: &str = "api_key";

/// `routes!("Topic": handler, ...)` makes the [`Routes`] of handlers that have a `#[utoipa::path]`.
macro_rules! routes {
    ($topic:literal: $($handler:ident),+ $(,)?) => {{
        #[derive(utoipa::OpenApi)]
        #[openapi(paths($($handler),+))]
        struct Described;

        Routes::new(<Described as utoipa::OpenApi>::openapi())
            $(.serve($topic, stringify!($handler), $handler))+
    }};
}
pub(super) use routes;

/// The schemas that parameters refer to. Those of bodies are found by `utoipa`.
#[derive(utoipa::OpenApi)]
#[openapi(components(schemas(Failure, schema::Name, schema::User, schema::Offset)))]
struct Common;

pub(super) struct Routes {
    router: Router<Arc<Api>>,
    description: OpenApi,
}

impl Routes {
    pub(super) fn new(description: OpenApi) -> Self {
        Self { router: Router::new(), description }
    }

    pub(super) fn merged(topics: impl IntoIterator<Item = Self>) -> Self {
        topics.into_iter().fold(Self::new(Common::openapi()), |all, topic| Self {
            router: all.router.merge(topic.router),
            description: all.description.merge_from(topic.description),
        })
    }

    /// Serves `handler` where the operation of this name is described.
    pub(super) fn serve<T: 'static>(
        mut self,
        topic: &str,
        name: &str,
        handler: impl Handler<T, Arc<Api>>,
    ) -> Self {
        let (path, method, operation) = find(&mut self.description, name);
        operation.tags = Some(vec![topic.into()]);
        add_names(operation, path);
        // `security(())` marks an operation that needs no key.
        if operation.security.is_none() {
            add_key_and_errors(operation);
        }
        self.router = self.router.route(path, on(method, handler));
        self
    }

    /// States the greatest value of an operation's parameter, where that is a setting.
    pub(super) fn at_most(mut self, name: &str, parameter: &str, most: f64) -> Self {
        let (.., operation) = find(&mut self.description, name);
        let schema = operation.parameters.iter_mut().flatten().find_map(|found| match found {
            RefOr::T(found) if found.name == parameter => found.schema.as_mut(),
            _ => None,
        });
        let Some(RefOr::T(Schema::Object(number))) = schema else {
            panic!("`{name}` has no number called `{parameter}`");
        };
        number.maximum = Some(most.into());
        self
    }

    /// States that an operation's body may be left out. An `Option` would allow `null` too.
    pub(super) fn needs_no_body(mut self, name: &str) -> Self {
        let (.., operation) = find(&mut self.description, name);
        let Some(RefOr::T(body)) = &mut operation.request_body else {
            panic!("`{name}` has no body");
        };
        body.required = Some(Required::False);
        self
    }

    pub(super) fn into_router(self) -> Router<Arc<Api>> {
        self.router
    }

    pub(super) fn into_description(self) -> OpenApi {
        let mut description = self.description;
        description.info = Info::new("Moorline's HTTP API", env!("CARGO_PKG_VERSION"));
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        description.components.get_or_insert_default().add_security_scheme(KEY_SCHEME, bearer);
        description
    }
}

fn find<'a>(
    description: &'a mut OpenApi,
    name: &str,
) -> (&'a str, MethodFilter, &'a mut Operation) {
    let all = description.paths.paths.iter_mut().flat_map(|(path, item)| {
        [
            (MethodFilter::GET, &mut item.get),
            (MethodFilter::PUT, &mut item.put),
            (MethodFilter::POST, &mut item.post),
            (MethodFilter::DELETE, &mut item.delete),
        ]
        .map(|(method, operation)| Some((path.as_str(), method, operation.as_mut()?)))
    });
    let found =
        all.flatten().find(|(.., operation)| operation.operation_id.as_deref() == Some(name));
    found.expect("a handler is described as a GET, PUT, POST or DELETE under its own name")
}

/// Describes `{channel}`, `{name}` and `{user}`. An operation describes any other parameter itself.
fn add_names(operation: &mut Operation, path: &str) {
    let names = [
        ("channel", schema::Name::name()),
        ("name", schema::Name::name()),
        ("user", schema::User::name()),
    ];
    let used = names.into_iter().filter(|(name, _)| path.contains(&format!("{{{name}}}")));
    let described = used.map(|(name, schema)| {
        let parameter = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path);
        let parameter = parameter.required(Required::True);
        RefOr::T(parameter.schema(Some(Ref::from_schema_name(schema))).build())
    });
    operation.parameters.get_or_insert_default().splice(..0, described);
}

fn add_key_and_errors(operation: &mut Operation) {
    operation.security = Some(vec![SecurityRequirement::new(KEY_SCHEME, [""; 0])]);
    let responses = &mut operation.responses.responses;
    let errors = [
        ("400", "A name, the query or the body is bad."),
        ("401", "The API key is missing or wrong."),
        ("503", "The store failed or the gateway is stopping. The request may have taken effect."),
    ];
    let too_large = operation.request_body.as_ref().map(|_| ("413", "The body is too large."));
    for (status, meaning) in errors.into_iter().chain(too_large) {
        let failure = Content::new(Some(Ref::from_schema_name(Failure::name())));
        let response = ResponseBuilder::new().description(meaning);
        responses
            .entry(status.into())
            .or_insert(response.content("application/json", failure).into());
    }
}
