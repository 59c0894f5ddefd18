import type { BindAddress } from '../base/bind-address.ts';
import { OperatorError } from '../base/errors.ts';
import type { Logger } from '../base/logger.ts';
import { resolveHttpPort, type Settings } from '../config/settings.ts';
import { loadTlsOptions } from '../config/tls.ts';
import { resolveAddresses } from '../transport/addresses.ts';
import type { Listeners, ProtocolServer, TlsConfig } from '../transport/listeners.ts';

/** Validates the ports, resolves the bind addresses and loads the TLS files. */
export async function resolveEndpoints(
  settings: Settings,
): Promise<{ addresses: readonly BindAddress[]; tls?: TlsConfig }> {
  const { port, 'tls-port': tlsPort, 'http-port': httpPort } = settings;
  if (port && port === tlsPort)
    throw new OperatorError(`port and tls-port are both ${port}. For TLS alone, set port 0`);
  if (httpPort && [port, tlsPort].includes(httpPort))
    throw new OperatorError(`http-port is ${httpPort}, which RESP uses. Set a different port`);
  return {
    addresses: port || tlsPort || httpPort ? await resolveAddresses(settings.bind) : [],
    tls: tlsPort ? { options: loadTlsOptions(settings), clientCertificates: settings['tls-auth-clients'] } : undefined,
  };
}

export async function openListeners(
  listeners: Listeners,
  { resp, http }: { resp: ProtocolServer; http: ProtocolServer },
  settings: Settings,
  tls: TlsConfig | undefined,
  logger: Logger,
): Promise<void> {
  if (settings.port) await listeners.openPort(resp, settings.port);
  if (tls) await listeners.openPort(resp, settings['tls-port'], tls);
  if (settings.unixsocket) await listeners.openUnixSocket(resp, settings.unixsocket, settings.unixsocketperm);
  try {
    if (resolveHttpPort(settings)) await listeners.openPort(http, resolveHttpPort(settings), tls);
  } catch (error) {
    // If `http-port` is unset, a failure to listen on the default HTTP port is only a warning, so that RESP is still
    // served.
    if (settings['http-port'] || !(error instanceof OperatorError)) throw error;
    logger.warn({ cause: error.message }, 'the HTTP API is not served. Set http-port to another port, or 0');
  }
  if (listeners.urls.length > 0) return;
  throw new OperatorError('no listener could be opened: set a port and a local bind address, or a unixsocket');
}
