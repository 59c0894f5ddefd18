import { authorization, signOut } from '../api/credentials.ts';
import { isReachable } from '../api/request.ts';
import { DATABASE_COUNT } from '../limits.ts';
import type { MetricsSample } from '../metrics/sample.ts';
import { useObservable } from '../state/observable.ts';
import { buildLink, createStreamRoute, pushRoute } from '../state/route.ts';

export function TopBar({ db, sample }: { db: number; sample?: MetricsSample }) {
  const isUp = useObservable(isReachable);
  const isSignedIn = useObservable(authorization) !== null;
  return (
    <header class="top-bar">
      <h1>
        <a href={buildLink({ ...createStreamRoute(), search: '' })}>
          <img src="icon.svg" alt="" width="26" height="26" />
          millrace
        </a>
      </h1>
      <span class="server-info">
        {sample && `${sample.version} · appendfsync ${sample.appendfsync}`}
        {sample?.archive && ` · ${sample.archive.role}`}
      </span>
      <span class={isUp ? 'connection' : 'connection is-down'}>{isUp ? 'Connected' : 'Unreachable'}</span>
      <select
        aria-label="Database"
        value={db}
        onChange={({ currentTarget }) => pushRoute({ ...createStreamRoute(), db: Number(currentTarget.value) })}
      >
        {Array.from({ length: DATABASE_COUNT }, (_, number) => (
          <option key={number} value={number}>
            Database {number}
          </option>
        ))}
      </select>
      {isSignedIn && (
        <button type="button" onClick={signOut}>
          Sign out
        </button>
      )}
    </header>
  );
}
