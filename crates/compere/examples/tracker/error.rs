//! The application's own error, and what a model and a REST client are each told of it.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use compere::{ExplainError, ToolError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("There is no issue {0}.")]
    NoIssue(i64),
    #[error("the database failed")]
    Database(#[from] rusqlite::Error),
    #[error("a query was stopped")]
    Stopped(#[from] tokio::task::JoinError),
}

impl ExplainError for Error {
    fn explain(&self) -> Option<ToolError> {
        match self {
            Self::NoIssue(_) => Some(ToolError::not_found(self.to_string())),
            Self::Database(_) | Self::Stopped(_) => None,
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        if let Self::NoIssue(_) = self {
            return (StatusCode::NOT_FOUND, self.to_string()).into_response();
        }
        tracing::error!(error = ?self, "A request failed");
        StatusCode::INTERNAL_SERVER_ERROR.into_response()
    }
}
