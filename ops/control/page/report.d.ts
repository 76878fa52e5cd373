// What the page reads of GET /v1/status. The Go types are in sidecar/status.

export interface Report {
  version: string;
  subscriptions: Subscription[];
}

export interface Subscription {
  name: string;
  group: string;
  mode: string;
  ordering: string;
  phase: string;
  health: string;
  app_error?: string;
  summary: string;
  diagnosis: Finding[];
  rates: Rates;
  lag: number;
  history?: Point[];
  in_flight: number;
  limit: number;
  max: number;
  ready: number;
  waiting: number;
  backoff: number;
  buffer_bytes: number;
  buffer_limit: number;
  verdicts: Record<string, number>;
  dead_letters: Record<string, number> | null;
  skipped: Record<string, number> | null;
  forwarded: number;
  partitions: Partition[] | null;
  troubled: Trouble[];
  hot_keys: HotKey[];
  held: { keys: number };
  held_keys: HeldKey[];
}

export interface Finding {
  code: string;
  problem: string;
  remedy: string;
  command?: string;
}

export interface Rates {
  finished_per_second: number;
  failed_per_second: number;
  p50_ns: number;
  p99_ns: number;
}

export interface Point extends Rates {
  time_ms: number;
  lag: number;
}

export interface Place {
  topic: string;
  partition: number;
}

export interface Partition extends Place {
  offset: number;
  lag: number;
  oldest_age_ns: number;
  full: boolean;
  paused: boolean;
}

export interface Trouble extends Place {
  offset: number;
  key_text: string;
  attempts: number;
  state: string;
  reason: string;
  for_ns: number;
  behind: number;
}

export interface HeldKey extends Place {
  offset: number;
  key_text: string;
  letters: number;
  for_ns: number;
  next: string;
  cause: string;
  reason: string;
}

export interface HotKey extends Place {
  key_text: string;
  share: number;
  waiting: number;
}
