// SeaweedFS takes 15 s to start, so these suites share one instance. The suite that does not need it runs first.
import './archive/loading.ts';
import './archive/garbage.ts';
import './archive/tiering.ts';
import './archive/ownership.ts';
import './archive/faults.ts';
import { useSeaweed } from '../support/archive.ts';

useSeaweed();
