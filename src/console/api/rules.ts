import { requestJson } from './request.ts';

export interface Retention {
  readonly maxlen?: number;
  readonly maxbytes?: number;
  readonly maxage?: number;
  readonly acked?: boolean;
  readonly whenfull?: 'drop' | 'refuse';
}

export interface Policy {
  readonly ackwait?: number;
  readonly backoff?: readonly number[];
  readonly maxdeliver?: number;
  readonly deadletter?: string;
  readonly maxpending?: number;
  readonly consumerttl?: number;
}

export function setRetention(stream: string, retention: Retention): Promise<unknown> {
  return requestJson(`${stream}/retention`, { method: 'PUT', json: JSON.stringify(retention) });
}

export function setPolicy(group: string, policy: Policy): Promise<unknown> {
  return requestJson(`${group}/policy`, { method: 'PUT', json: JSON.stringify(policy) });
}

/** Redrives `ids`, or all dead letters if `ids` is undefined. Returns the number of redriven entries. */
export async function redriveDeadLetters(stream: string, ids?: readonly string[]): Promise<number> {
  const json = JSON.stringify({ ids });
  return (await requestJson<{ redriven: number }>(`${stream}/redrive`, { method: 'POST', json })).redriven;
}
