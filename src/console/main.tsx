// The console is an ordinary client of the HTTP API. The URL fragment selects the view, each view loads its own data,
// and every mutation reloads all views. Data from the daemon is rendered only as text nodes.
import { render } from 'preact';
import { App } from './shell/app.tsx';

render(<App />, document.body);
