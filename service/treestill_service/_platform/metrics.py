"""The Prometheus metrics. Labels never hold a model's name, so that their number stays fixed."""

from prometheus_client import Counter, Gauge, Histogram

REQUEST_SECONDS = Histogram(
    "treestill_request_seconds",
    "Time taken to answer a request.",
    ["method", "route", "status"],
    buckets=(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 120),
)
CLIENTS_CUT_OFF = Counter("treestill_clients_cut_off", "Connections dropped for stalling, or to make room.", ["code"])
EXPLANATIONS = Counter("treestill_explanations", "Explanations stored by this process.")
DISAGREEMENTS = Counter("treestill_disagreements", "Stored explanations in which the tree and the black box disagree.")
BLACK_BOX_FAILURES = Counter("treestill_black_box_failures", "Queries that a black box failed to answer.")
LIVE_MODELS = Gauge("treestill_live_models", "Black boxes that this process keeps ready.")
UNSIGNED_ENTRIES = Gauge("treestill_unsigned_entries", "Journal entries that no signed checkpoint covers yet.")
DATABASE_UP = Gauge("treestill_database_up", "Whether the database answered this scrape, and was not read-only.")
FREE_BYTES = Gauge("treestill_free_bytes", "Room on the disks that this process writes to.", ["disk"])
STORAGE_FULL = Counter("treestill_storage_full", "Writes that failed because a disk was full.")
WEBHOOK_LAG_SECONDS = Gauge("treestill_webhook_lag_seconds", "Age of a receiver's oldest waiting entry.", ["webhook"])
WEBHOOK_FAILURES = Counter("treestill_webhook_failures", "Deliveries that a receiver did not take.", ["webhook"])
JOBS = Gauge("treestill_jobs", "Jobs in the database, on all machines.", ["status"])
OLDEST_QUEUED_SECONDS = Gauge("treestill_oldest_queued_job_seconds", "How long the oldest queued job has waited.")
