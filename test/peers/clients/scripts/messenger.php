<?php
// Scenarios for php.test.ts, with Messenger configured as the Symfony framework configures it.

require 'Symfony/Component/DependencyInjection/autoload.php';
require 'Symfony/Component/EventDispatcher/autoload.php';
require 'Symfony/Component/Messenger/autoload.php';

use Symfony\Component\DependencyInjection\ServiceLocator;
use Symfony\Component\EventDispatcher\EventDispatcher;
use Symfony\Component\Messenger\Bridge\Redis\Transport\RedisTransportFactory;
use Symfony\Component\Messenger\Envelope;
use Symfony\Component\Messenger\EventListener\SendFailedMessageForRetryListener;
use Symfony\Component\Messenger\EventListener\StopWorkerOnMessageLimitListener;
use Symfony\Component\Messenger\Handler\HandlersLocator;
use Symfony\Component\Messenger\MessageBus;
use Symfony\Component\Messenger\Middleware\HandleMessageMiddleware;
use Symfony\Component\Messenger\Retry\MultiplierRetryStrategy;
use Symfony\Component\Messenger\Stamp\DelayStamp;
use Symfony\Component\Messenger\Transport\Serialization\PhpSerializer;
use Symfony\Component\Messenger\Transport\TransportInterface;
use Symfony\Component\Messenger\Worker;

final class Email
{
    public float $sentAt;

    public function __construct(public string $subject)
    {
        $this->sentAt = microtime(true);
    }
}

function createTransport(array $options = []): TransportInterface
{
    $dsn = sprintf('redis://%s@127.0.0.1:%d/emails?dbindex=9&delete_after_ack=true', getenv('PASSWORD'), getenv('PORT'));
    return (new RedisTransportFactory())->createTransport($dsn, $options, new PhpSerializer());
}

/** Runs a worker for `$count` attempts, and returns them. The first attempt at the subject 'flaky' fails. */
function consumeMessages(TransportInterface $transport, int $count): array
{
    $attempts = [];
    $handleEmail = function (Email $email) use (&$attempts) {
        $isRetry = in_array($email->subject, array_column($attempts, 'subject'));
        $attempts[] = ['subject' => $email->subject, 'waitedMs' => (microtime(true) - $email->sentAt) * 1000];
        if ($email->subject === 'flaky' && !$isRetry) {
            throw new RuntimeException('The mail server is down');
        }
    };
    $events = new EventDispatcher();
    $events->addSubscriber(new StopWorkerOnMessageLimitListener($count));
    $events->addSubscriber(new SendFailedMessageForRetryListener(
        new ServiceLocator(['async' => fn () => $transport]),
        new ServiceLocator(['async' => fn () => new MultiplierRetryStrategy(1, 100)]),
    ));
    $bus = new MessageBus([new HandleMessageMiddleware(new HandlersLocator([Email::class => [$handleEmail]]))]);
    (new Worker(['async' => $transport], $bus, $events))->run(['sleep' => 10000]);
    return $attempts;
}

function sendDelayedMessages(): array
{
    $transport = createTransport();
    $transport->send(new Envelope(new Email('next week'), [new DelayStamp(7 * 86400 * 1000)]));
    $transport->send(new Envelope(new Email('reminder'), [new DelayStamp(1500)]));
    $transport->send(new Envelope(new Email('welcome')));
    echo "restart\n";
    fgets(STDIN);
    return consumeMessages($transport, 2);
}

function retryMessage(): array
{
    createTransport()->send(new Envelope(new Email('flaky')));
    return consumeMessages(createTransport(), 2);
}

function redeliverMessage(): array
{
    createTransport()->send(new Envelope(new Email('invoice')));
    createTransport(['consumer' => 'crashed'])->get();
    return consumeMessages(createTransport(['consumer' => 'replacement', 'redeliver_timeout' => 0]), 1);
}

echo json_encode($argv[1]());
