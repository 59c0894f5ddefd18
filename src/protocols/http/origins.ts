// A browser lets any page send requests to any address, including loopback. Two attacks are detected by header:
//
//   cross-site request forgery   Origin, or Sec-Fetch-Site if the browser sends no Origin
//   DNS rebinding                Host, which is then the attacker's domain
import type { IncomingHttpHeaders } from 'node:http';
import { isIP } from 'node:net';
import { HttpError } from './errors.ts';

const HOST = /^(?:\[([^\]]*)\]|([^:]*))(?::\d*)?$/;
const LOCAL_NAME = /(?:^|\.)localhost\.?$/;

export interface OriginOptions {
  readonly allowedOrigins: readonly string[];
  /** True if a bind address is not loopback. */
  readonly isExposed: boolean;
  readonly isTls: boolean;
}

export class OriginRules {
  private readonly options: OriginOptions;
  private readonly allowedNames: ReadonlySet<string>;
  private lastTrustedHost: string | undefined;

  constructor(options: OriginOptions) {
    this.options = options;
    this.allowedNames = new Set(options.allowedOrigins.map((origin) => new URL(origin).hostname));
  }

  isAllowed(origin: string | undefined): origin is string {
    return origin !== undefined && this.options.allowedOrigins.includes(origin);
  }

  /**
   * Throws a 403 error for a cross-origin request that is not in `allowedOrigins`. If `isPublic`, a request without an
   * Origin header, such as a link from another site, is allowed.
   */
  checkOrigin({ origin, host, 'sec-fetch-site': site }: IncomingHttpHeaders, isPublic: boolean): void {
    const isForeignSite = site === 'cross-site' || site === 'same-site';
    if (origin === undefined ? isPublic || !isForeignSite : this.isAllowed(origin)) return;
    // Behind a TLS-terminating proxy the schemes differ, so `Sec-Fetch-Site: same-origin` is also accepted.
    const ownOrigin = `${this.options.isTls ? 'https' : 'http'}://${host}`;
    if (!isForeignSite && (origin === ownOrigin || site === 'same-origin')) return;
    throw new HttpError(
      403,
      `cross-origin request from ${origin ?? 'another site'} is not allowed. See http-allow-origin`,
    );
  }

  /**
   * Throws a 403 error if `host` may indicate DNS rebinding. If `isExposed` and `isPublicOrAuthenticated`, any `host`
   * is accepted, because DNS rebinding does not give an attacker the password.
   */
  checkHost(host: string | undefined, isPublicOrAuthenticated: boolean): void {
    const { isExposed, isTls } = this.options;
    // Under TLS, the browser has verified `host` against the certificate.
    if (host === undefined || host === this.lastTrustedHost || isTls || (isExposed && isPublicOrAuthenticated)) return;
    const [, address, name = address] = HOST.exec(host.toLowerCase()) ?? [];
    // A single-label name, such as a container's, cannot be registered in public DNS.
    const isInternal = isExposed && /^[\w-]+$/.test(name ?? '');
    if (name === undefined || !(isIP(name) || LOCAL_NAME.test(name) || isInternal || this.allowedNames.has(name))) {
      throw new HttpError(403, `Host ${host} may be DNS rebinding. Use an IP address, or add it to http-allow-origin`);
    }
    this.lastTrustedHost = host;
  }
}
