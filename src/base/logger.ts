import type { BaseLogger } from 'pino';

/** Text from clients is logged in a record's fields, never in its message. */
export type Logger = Pick<BaseLogger, 'debug' | 'info' | 'warn' | 'error'>;
