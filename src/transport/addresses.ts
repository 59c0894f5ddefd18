import { lookup } from 'node:dns/promises';
import { once } from 'node:events';
import { BlockList, isIPv6, type Server } from 'node:net';
import type { BindAddress } from '../base/bind-address.ts';
import { getErrorCode, getErrorMessage, OperatorError } from '../base/errors.ts';

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet('127.0.0.0', 8);
LOOPBACK.addAddress('::1', 'ipv6');

const ADDRESS_UNAVAILABLE_CODES = new Set<string | undefined>(['EADDRNOTAVAIL', 'EAFNOSUPPORT', 'EPROTONOSUPPORT']);

/** Resolves host names once, so that protected mode checks the same IP addresses that are bound. */
export async function resolveAddresses(addresses: readonly BindAddress[]): Promise<BindAddress[]> {
  const resolved = new Map<string, BindAddress>();
  for (const { host, isOptional } of addresses) {
    try {
      const { address } = await lookup(host);
      if (!isOptional || !resolved.has(address)) resolved.set(address, { host: address, isOptional });
    } catch (error) {
      if (!isOptional) throw new OperatorError(`cannot resolve the bind address ${host}: ${getErrorMessage(error)}`);
    }
  }
  return [...resolved.values()];
}

export function isLoopback({ host }: BindAddress): boolean {
  return LOOPBACK.check(host, isIPv6(host) ? 'ipv6' : 'ipv4');
}

/** Starts `listener` on `host` and `port`. Returns false if `isOptional` and `host` is unavailable. */
export async function listenOnPort(
  listener: Server,
  { host, isOptional }: BindAddress,
  port: number,
  backlog: number,
): Promise<boolean> {
  try {
    await once(listener.listen({ host, port, backlog, ipv6Only: true }), 'listening');
    return true;
  } catch (error) {
    if (isOptional && ADDRESS_UNAVAILABLE_CODES.has(getErrorCode(error))) return false;
    const isInUse = getErrorCode(error) === 'EADDRINUSE';
    const reason = isInUse
      ? 'the port is in use; stop the process that uses it, or set another port'
      : getErrorMessage(error);
    throw new OperatorError(`cannot listen on ${host} port ${port}: ${reason}`);
  }
}

/** Formats `host:port`. Returns undefined for a Unix socket, which has no `host`. */
export function formatAddress(host: string | undefined, port: number | undefined): string | undefined {
  return host && (host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`);
}
