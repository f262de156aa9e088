//! A disk and a host that exist only in memory, and fail on request.
