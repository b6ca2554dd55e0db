//! The two questions of a node agent, as a program. The guest lab and the cluster lab run it.
//!
//! ```sh
//! node_agent ROOT                                   # prints this machine's instance ID
//! node_agent ROOT '{"serial": "orders"}' SECONDS    # waits for that attachment's device
//! ```

use std::time::Duration;

use diskmoor_core::Attachment;
use diskmoor_node::Guest;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [root] => println!("{}", Guest::default().root(root).identify().await?.instance),
        [root, attachment, seconds] => {
            let attachment: Attachment = serde_json::from_str(attachment)?;
            let limit = Duration::from_secs(seconds.parse()?);
            let device = Guest::default().root(root).wait_for_device(&attachment, limit).await?;
            println!("{}", device.path.display());
        }
        _ => return Err("usage: node_agent ROOT [ATTACHMENT SECONDS]".into()),
    }
    Ok(())
}
