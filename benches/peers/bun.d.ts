// What bun.mjs uses of Bun, so that it can be checked where Bun is not installed.
declare module "bun" {
  interface Socket {
    subscribe(topic: string): void;
    publish(topic: string, text: string): number;
    send(text: string): number;
  }
  interface Server {
    port: number;
    upgrade(request: Request): boolean;
    publish(topic: string, text: string): number;
  }
  export function gc(force: boolean): void;
  export function serve(options: {
    hostname: string;
    port: number;
    routes: Record<
      string,
      (request: Request & { params: Record<string, string> }, server: Server) => Promise<Response>
    >;
    fetch(request: Request, server: Server): Response | undefined;
    websocket: { open(socket: Socket): void; message(socket: Socket, text: string): void };
  }): Server;
}
