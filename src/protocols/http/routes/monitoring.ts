import { collectMetrics } from '../metrics/metrics.ts';
import { defineRoute } from './route.ts';
import { defineInteger, defineObject, defineString } from './schemas.ts';

export const MONITORING_ROUTES = [
  defineRoute('GET', '/healthz', {
    summary: 'Check liveness, without authentication',
    isPublic: true,
    isGlobal: true,
    response: defineObject('The daemon is serving', {
      status: defineString('`ok`; `full` while new entries are rejected; `read-only` unless it is the writer'),
    }),
    // The HTTP status is 200 even if the disk or memory is full, because consumers must connect to free space.
    async handle({ context }) {
      const { storage } = context.services;
      if (storage.store.readOnlyReason) return { status: 'read-only' };
      return { status: storage.getStats().exhaustedResource ? 'full' : 'ok' };
    },
  }),

  defineRoute<{ groups?: number }>('GET', '/metrics', {
    summary: 'Export Prometheus metrics',
    isGlobal: true,
    query: { groups: defineInteger('The maximum number of groups, and of streams. Default and cap: 1,000') },
    responseType: 'text/plain',
    response: defineString('Metrics'),
    async handle({ context, query, reply }) {
      // Metrics expose the same data as INFO, so this call checks the user's permission for INFO.
      await context.call(['INFO', 'cluster']);
      const { metricsGroups } = context.limits;
      const metrics = await collectMetrics(context.session, Math.min(metricsGroups, query.groups ?? metricsGroups));
      await context.client.context.watermark.waitForCommit();
      reply.type('text/plain; version=0.0.4; charset=utf-8');
      return Buffer.from(metrics.join('\n'));
    },
  }),
];
