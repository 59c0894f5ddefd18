/** Must equal the daemon's `limits.databases`. */
export const DATABASE_COUNT = 16;

export const METRICS_INTERVAL_MS = 1000;
/** The initial span of a chart's time axis, which grows to `HISTORY_SECONDS`. */
export const MIN_CHART_SECONDS = 30;
export const HISTORY_SECONDS = 300;

export const REFRESH_INTERVAL_MS = 2000;
/** Searches refresh less often than `REFRESH_INTERVAL_MS`, because a search can scan every key. */
export const SEARCH_REFRESH_INTERVAL_MS = 15_000;
export const SEARCH_DEBOUNCE_MS = 200;

/** A request times out after this duration plus its `wait` parameter. */
export const RESPONSE_TIMEOUT_MS = 15_000;
/** The long-poll duration, which bounds the delay in detecting a recreated stream. */
export const FOLLOW_WAIT_MS = 2000;
/** The live view reloads after this time without new entries, to remove trimmed entries. */
export const FOLLOW_RELOAD_MS = 20_000;
/** Limits the request rate while following a busy stream. */
export const FOLLOW_INTERVAL_MS = 250;
export const MAX_FOLLOWED_ROWS = 100;
/** Bounds the memory of the live view, because a single entry can be megabytes. */
export const MAX_FOLLOWED_CHARACTERS = 16_000_000;

export const PAGE_ROWS = 50;
/** For an entry above this size, the console loads only the size, because the JSON could be hundreds of megabytes. */
export const MAX_ENTRY_BYTES = 4 * 1024 * 1024;
export const PREVIEW_CHARACTERS = 160;
export const PREVIEW_FIELDS = 12;
/**
 * The number of characters that one click reveals, because laying out megabytes of text would block the main thread.
 */
export const EXPANSION_CHARACTERS = 200_000;
export const EXPANSION_FIELDS = 500;

export const TOAST_MS = 4000;

/** The assumed maximum by which the daemon's clock is ahead of the browser's clock. */
export const CLOCK_SKEW_MS = 3_600_000;
