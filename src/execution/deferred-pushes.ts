// Pub/Sub messages and the replies of clients that a command unblocks are flushed after the command or transaction
// ends, and wait for the log's last batch at that point. No client can therefore observe a write that a crash could
// lose, even a later write of the same transaction.
import type { Session } from './session.ts';

/** The estimated memory per message, excluding its text. */
const MESSAGE_BYTES = 100;

export class DeferredPushes {
  isPending = false;
  private readonly recipients = new Set<Session>();
  /** Messages that the sender published to itself. They are buffered until its current reply is complete. */
  private ownMessages: Array<readonly string[]> = [];
  private bytes = 0;

  addRecipient(recipient: Session): void {
    this.recipients.add(recipient);
    this.isPending = true;
  }

  sendMessage(sender: Session, recipient: Session, message: readonly string[]): void {
    const { limits, subscribers } = sender.services;
    const { reply } = recipient;
    this.addRecipient(recipient);
    this.bytes += message.reduce((sum, part) => sum + part.length, MESSAGE_BYTES);
    if (this.bytes > limits.allClientsBufferBytes) {
      reply.abortOutput(`the messages of one command exceeded ${limits.allClientsBufferBytes} bytes`);
    } else if (recipient === sender) {
      this.ownMessages.push(message);
    } else {
      reply.writeMessage(message);
    }
    if (reply.overflowReason) subscribers.removeAll(recipient);
  }

  /** Flushes the output of every recipient. Must be called after the reply of `sender` has ended. */
  flushPushes(sender: Session): void {
    const { lastBatch } = sender.services.storage.log.writer;
    for (const message of this.ownMessages) sender.reply.writeMessage(message);
    for (const { reply, transport } of this.recipients) {
      reply.end(lastBatch);
      transport.onPush();
    }
    this.recipients.clear();
    this.ownMessages = [];
    this.bytes = 0;
    this.isPending = false;
  }
}
