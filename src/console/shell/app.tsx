import { useEffect } from 'preact/hooks';
import { mustSignIn } from '../api/credentials.ts';
import { getDisplayName } from '../api/names.ts';
import { Charts } from '../metrics/charts.tsx';
import { useSummaryMetrics } from '../metrics/summary-metrics.ts';
import { useObservable } from '../state/observable.ts';
import { route } from '../state/route.ts';
import { StreamBrowser } from '../streams/browser.tsx';
import { Toast } from '../ui/toast.tsx';
import { Banners } from './banners.tsx';
import { SignIn } from './sign-in.tsx';
import { TopBar } from './top-bar.tsx';

export function App() {
  return useObservable(mustSignIn) ? <SignIn /> : <Workspace />;
}

function Workspace() {
  const currentRoute = useObservable(route);
  const metrics = useSummaryMetrics();
  useEffect(() => {
    document.title = currentRoute.stream ? `${getDisplayName(currentRoute.stream)} · millrace` : 'millrace';
  }, [currentRoute.stream]);
  return (
    <div class={currentRoute.stream ? 'workspace has-stream' : 'workspace'}>
      <TopBar db={currentRoute.db} sample={metrics.sample} />
      <main>
        <Banners metrics={metrics} />
        <Charts metrics={metrics} />
        <StreamBrowser key={currentRoute.db} route={currentRoute} sample={metrics.sample} />
      </main>
      <Toast />
    </div>
  );
}
