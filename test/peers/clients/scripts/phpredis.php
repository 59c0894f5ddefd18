<?php
// Scenarios for php.test.ts. Each returns its replies, on which the test asserts.

function connectClient(): Redis
{
    $redis = new Redis();
    $redis->connect('127.0.0.1', (int) getenv('PORT'));
    $redis->auth(getenv('PASSWORD'));
    $redis->select(9);
    return $redis;
}

function runWorker(): array
{
    $redis = connectClient();
    $redis->xGroup('CREATE', 'jobs', 'workers', '$', true);
    $replies = ['blockedRead' => $redis->xReadGroup('workers', 'ann', ['jobs' => '>'], 1, 30000)];
    $pipeline = $redis->pipeline();
    $pipeline->xAck('jobs', 'workers', ['1-0'])->xAdd('jobs', '2-0', ['page' => 2]);
    $replies['pipeline'] = $pipeline->xReadGroup('workers', 'ann', ['jobs' => '>'])->exec();

    echo "restart\n";
    fgets(STDIN);
    return $replies + [
        'claimed' => $redis->xClaim('jobs', 'workers', 'bob', 0, ['1-0', '2-0']),
        'pending' => $redis->xPending('jobs', 'workers'),
        'groups' => $redis->xInfo('GROUPS', 'jobs'),
        'stream' => $redis->xInfo('STREAM', 'jobs'),
    ];
}

function runTransactions(): array
{
    $redis = connectClient();
    $appendEntry = fn () => $redis->multi()->xAdd('account', '1-0', ['paid' => 5])->incr('version')->exec();
    $redis->watch('version');
    connectClient()->incr('version');
    $aborted = $appendEntry();
    $redis->watch('version');
    return [$aborted, $appendEntry()];
}

function runSubscriber(): array
{
    try {
        connectClient()->subscribe(['news'], function (Redis $redis, string $channel, string $message) use (&$received) {
            $received = [$channel, $message];
            $redis->close();
        });
    } catch (RedisException $error) {
        // Closing the connection is the only way to exit the subscribe loop of phpredis 5.
        $received ?? throw $error;
    }
    return $received;
}

echo json_encode($argv[1]());
