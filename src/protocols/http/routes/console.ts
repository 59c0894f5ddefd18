import { readFile } from 'node:fs/promises';
import type { FastifyInstance } from 'fastify';

const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');

const FILES = [
  { path: '/', name: 'index.html', type: 'text/html; charset=utf-8' },
  { path: '/console.js', name: 'console.js', type: 'text/javascript; charset=utf-8' },
  { path: '/console.css', name: 'console.css', type: 'text/css; charset=utf-8' },
  { path: '/icon.svg', name: 'icon.svg', type: 'image/svg+xml' },
];

/** The static files need no authentication, because the console sends credentials with each API request. */
export function registerConsoleRoutes(app: FastifyInstance, directory: URL): void {
  for (const { path, name, type } of FILES) {
    app.route({
      method: ['GET', 'HEAD'],
      url: path,
      config: { isPublic: true },
      handler(_request, reply) {
        reply
          .type(type)
          .headers({ 'content-security-policy': CONTENT_SECURITY_POLICY, 'referrer-policy': 'same-origin' });
        return readFile(new URL(name, directory));
      },
    });
  }
}
